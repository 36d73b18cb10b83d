"""The second step of a verdict: class roles, and keeping or making events to meet a budget."""
