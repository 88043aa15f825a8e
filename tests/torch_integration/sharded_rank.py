"""One of the two processes of test_sharding.py: `python sharded_rank.py RANK RENDEZVOUS_FILE`."""

import copy
import os
import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from api.support import generated_kernels, levels_of
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import subcuber
from subcuber.torch import Linear, convert


def small_integers(*shape):
    return torch.randint(-3, 4, shape).double()


def check_product(mesh, a, b, of_a, of_b, of_result):
    a, b, upstream = a.clone().requires_grad_(), b.clone().requires_grad_(), small_integers(*(a @ b).shape)
    (a @ b).backward(upstream)
    left, right = (distribute_tensor(x.detach(), mesh, [of]).requires_grad_() for x, of in ((a, of_a), (b, of_b)))
    with generated_kernels() as launchers, CommDebugMode() as traffic:
        result = subcuber.matmul(left, right, level=1)
    assert levels_of(launchers) == [1] and traffic.get_total_counts() == 0
    assert result.placements == (of_result,), result.placements
    whole = result.full_tensor()
    whole.backward(upstream)
    assert torch.equal(whole, a @ b)
    assert torch.equal(left.grad.full_tensor(), a.grad) and torch.equal(right.grad.full_tensor(), b.grad)


def check_tensor_parallel_layers(mesh):
    """The second layer is k-sharded, so its bias must count once."""
    model, x = torch.nn.Sequential(torch.nn.Linear(6, 8), torch.nn.Linear(8, 4)).double(), small_integers(5, 6)
    model.load_state_dict({name: small_integers(*value.shape) for name, value in model.state_dict().items()})
    expected = model(x)
    expected_gradients = torch.autograd.grad(expected.sum(), list(model.parameters()))
    convert(model, min_features=1, level=1)
    assert all(type(layer) is Linear for layer in model)
    result = parallelize_module(model, mesh, {"0": ColwiseParallel(), "1": RowwiseParallel()})(x)
    assert torch.equal(result, expected)
    result.sum().backward()
    for parameter, gradient in zip(model.parameters(), expected_gradients, strict=True):
        assert torch.equal(parameter.grad.full_tensor(), gradient)


def check_fully_sharded_model(mesh, rank):
    """FSDP2 hooks the model's result, and a change in place would drop the hook from a view."""
    stock = torch.nn.Sequential(torch.nn.Linear(6, 8), torch.nn.Linear(8, 4, bias=False)).double()
    stock.load_state_dict({name: small_integers(*value.shape) for name, value in stock.state_dict().items()})
    model, inputs = convert(copy.deepcopy(stock), min_features=1, level=1), small_integers(2, 3, 5, 6)
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
    with generated_kernels() as launchers:
        model(inputs[rank]).mul_(2).sum().backward()
    stock(inputs).sum().backward()  # the mean over two ranks undoes the factor
    assert levels_of(launchers) == [1] * 5
    for ours, theirs in zip(model.parameters(), stock.parameters(), strict=True):
        assert torch.equal(ours.grad.full_tensor(), theirs.grad)


def main(rank, rendezvous):
    store = dist.FileStore(rendezvous, 2)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=timedelta(seconds=120))
    torch.manual_seed(0)
    mesh, whole = init_device_mesh("cpu", (2,)), Replicate()
    a, b = small_integers(9, 7), small_integers(7, 5)  # odd sizes give the ranks unequal shards
    check_product(mesh, a, b, Shard(0), whole, Shard(0))
    check_product(mesh, a, b, whole, Shard(1), Shard(1))
    check_product(mesh, a, b, Shard(1), Shard(0), Partial())
    check_product(mesh, small_integers(4, 9, 7), b, Shard(0), whole, Shard(0))
    check_product(mesh, small_integers(4, 9, 7), small_integers(4, 7, 5), Shard(0), Shard(0), Shard(0))
    check_tensor_parallel_layers(mesh)
    check_fully_sharded_model(mesh, rank)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
    # Gloo's threads outlive their group, and abort the process if they release a tensor while Python shuts down.
    os._exit(0)
