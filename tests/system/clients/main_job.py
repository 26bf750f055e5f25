"""Upload, learn and classify with a generated client: main_job.py URL KEY IRIS_FILE MODEL"""

import sys

import openapi_client as casewise

url, key, file, model = sys.argv[1:]
client = casewise.ApiClient(casewise.Configuration(host=url, access_token=key))

dataset = casewise.DatasetsApi(client).create_dataset(file=file, label_column="species")
job = casewise.LearningApi(client).learn(casewise.LearnRequest(dataset=dataset.id, model=model))
while job.finished_at is None:
    job = casewise.JobsApi(client).get_job(job.id, wait=30)

report = casewise.ModelsApi(client).get_report(model, job.version)
features = {"sepal_length": 5.1, "sepal_width": None, "petal_length": 1.4, "petal_width": 0.2}
request = casewise.ClassifyRequest(model=model, features=features)
answer = casewise.ClassificationApi(client).classify(request)
print(job.status.value, report.case_count, answer.label, answer.closest_cases[0].label)
