"""What all trainers share in PyTorch: the seeded run, the loop, the optimiser and the export."""
