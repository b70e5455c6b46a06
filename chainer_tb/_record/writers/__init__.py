"""`Writer` and `SummaryWriter`, the two public writers for a loop of the user's own."""
