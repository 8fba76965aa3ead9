"""Cohorts: a job, or a chain of jobs, over a folder or a table of cases. Start at `cohort.run_cohort`."""
