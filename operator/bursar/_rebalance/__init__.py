"""The executor: it carries out the planner's commands. Only the leader runs it, one run at a time."""
