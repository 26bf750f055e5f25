"""What the service and system tests share."""
