"""Who runs next, and where. No clock, event loop or database, so that tests can simulate whole days.

`usage` tracks each user's device time, `fair_share` orders the waiting jobs by it and by their `sizes`, and
`placement` picks the first that can start.
"""
