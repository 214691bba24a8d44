"""A small network, trained under autocast, whose activation is a custom operator and whose norm is checkpointed."""

import torch
import triton
import triton.language as tl
from common import normal
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset


@triton.jit
def silu_kernel(x, slope, y, n, BLOCK: tl.constexpr):
    place = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x + place, place < n).to(tl.float32)
    gate = tl.sigmoid(v)
    if slope is None:
        tl.store(y + place, v * gate, place < n)
    else:
        tl.store(y + place, tl.load(slope + place, place < n) * gate * (1 + v * (1 - gate)), place < n)


def launch(x, slope=None):
    assert x.is_cuda and x.dtype == torch.bfloat16 and (slope is None or slope.is_cuda)
    y = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    silu_kernel[(triton.cdiv(x.numel(), 1024),)](x, slope, y, x.numel(), 1024)
    return y


@torch.library.custom_op("example::silu", mutates_args=(), device_types="cuda")
def silu(x: torch.Tensor) -> torch.Tensor:
    return launch(x)


silu.register_autograd(
    lambda context, slope: launch(*context.saved_tensors, slope.contiguous()),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.norm, self.drop, self.down = (
            nn.Linear(16, 64),
            nn.LayerNorm(64),
            nn.Dropout(0.05),
            nn.Linear(64, 4),
        )
        self.register_buffer("temperature", torch.tensor(0.5))

    def forward(self, x):
        hidden = checkpoint(lambda x: self.drop(self.norm(silu(self.up(x)))), x, use_reentrant=False)
        assert hidden.dtype == torch.float32
        return self.down(hidden) / self.temperature


torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
inputs = normal(128, 16)
batches = DataLoader(TensorDataset(inputs, inputs[:, :4].argmax(1)), batch_size=64, shuffle=True, pin_memory=True)
model = Network().to(device)
optimizer, scaler, losses = torch.optim.AdamW(model.parameters(), lr=0.02), torch.amp.GradScaler(), []
start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
start.record()
for _ in range(8):
    for x, labels in batches:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = nn.functional.cross_entropy(model(x.to(device, non_blocking=True)), labels.to(device))
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.item())
end.record()
end.synchronize()
assert losses[-1] < losses[0] / 3 and start.elapsed_time(end) > 0, losses
print("ok", loss.dtype, loss.device, model.up.weight.grad.device, optimizer.state[model.up.weight]["exp_avg"].device)
