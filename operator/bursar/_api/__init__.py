"""What people write: the SchedulingPolicy, as pydantic models."""
