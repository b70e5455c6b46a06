"""What dashboards need besides points: chart layouts, hyperparameters and the projector."""
