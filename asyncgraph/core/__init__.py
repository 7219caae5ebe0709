"""What graphs and programs share: steps, accesses, conflicts, schedules, outcomes, verdicts and races."""
