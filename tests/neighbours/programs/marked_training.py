"""Trains a small model on the CPU, with kprof's ranges in the loop and in the loader's workers."""

import job
import kprof
import torch
from torch.utils.data import DataLoader, Dataset

EPOCHS, SAMPLES, BATCH = 2, 64, 8


class Samples(Dataset):
    def __len__(self):
        return SAMPLES

    @kprof.range("load")
    def __getitem__(self, index):
        return torch.full((16,), index / SAMPLES), torch.tensor([index / SAMPLES])


model = torch.nn.Linear(16, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
loader = DataLoader(Samples(), BATCH, num_workers=2, multiprocessing_context="fork")
losses = []
for _ in range(EPOCHS):
    # The workers are forked while this range is open.
    with kprof.range("epoch"):
        for inputs, targets in loader:
            with kprof.range("forward"):
                loss = torch.nn.functional.mse_loss(model(inputs), targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            kprof.step()
            losses.append(loss.item())
job.finish(losses)
