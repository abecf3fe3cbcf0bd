"""What the leader does besides scheduling. Each module here has `async def run(context)`, and is found by that."""
