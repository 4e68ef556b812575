"""The one training loop, and what surrounds it: runs, devices, optimisers and starting weights."""
