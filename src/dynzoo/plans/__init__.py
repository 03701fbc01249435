"""From a user's arguments to what a filter needs, for each kind of system."""
