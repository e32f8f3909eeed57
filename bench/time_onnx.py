"""Times ONNX Runtime on the models that only infer. PyTorch exports them, which is not timed."""

import argparse
import sys
from contextlib import redirect_stdout
from functools import partial

import numpy as np
import onnxruntime
import torch
from models import MODELS
from time_pytorch import with_shared_weights
from timing import Pass, Workload, run_side, side_parser


def passes_of(args: argparse.Namespace, workload: Workload, inputs: list[np.ndarray]) -> list[Pass]:
    if "inference" not in workload.options:
        return []
    example = tuple(map(torch.from_numpy, inputs))
    net = MODELS[workload.options["network"]]([x.shape for x in example]).eval()
    with_shared_weights(example[0].device, net)
    with redirect_stdout(sys.stderr):
        exported = torch.onnx.export(net, example, dynamo=True, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    session = onnxruntime.InferenceSession(exported.model_proto.SerializeToString(), options)
    forward = partial(session.run, None, {given.name: x for given, x in zip(session.get_inputs(), inputs, strict=True)})
    return [Pass("forward", forward, forward)]


if __name__ == "__main__":
    arguments = side_parser(__doc__).parse_intermixed_args()
    run_side(arguments, partial(passes_of, arguments))
