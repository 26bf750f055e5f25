import os

from hypothesis import HealthCheck, settings

# scikit-learn skips two of its estimator checks without this, which SciPy reads on import.
os.environ["SCIPY_ARRAY_API"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
