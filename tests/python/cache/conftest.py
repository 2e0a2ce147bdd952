from redis_server import server  # noqa: F401
