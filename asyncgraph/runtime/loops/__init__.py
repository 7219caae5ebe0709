"""The event loops whose waits the scheduler orders."""
