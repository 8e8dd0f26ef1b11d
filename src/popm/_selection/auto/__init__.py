"""The search of `AutoMembership`: its candidates, their stages and their blend."""
