"""PyTorch as it behaves on a card, on the CPU: a stand-in for torch_npu, and a recorder of the casts it would launch.

Only `log`, `callers` and `importing` can be imported without torch.
"""
