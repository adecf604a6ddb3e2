"""Gives each command of a JSON file to the parser of the program that it starts, and prints what each made of it."""

import argparse
import asyncio
import contextlib
import importlib.abc
import importlib.machinery
import io
import json
import sys
from unittest import mock

commands_file, sglang_folder, dynamo_folder = sys.argv[1:]
sys.path[0] = sglang_folder
sys.path.append(dynamo_folder)


class Absent(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Stands in for what needs a GPU, or has no part in parsing."""

    PACKAGES = {"tensorrt_llm", "sgl_kernel", "IPython", "gguf", "meteorjson", "orjson"}

    def find_spec(self, name, path, target=None):
        if name.split(".")[0] in self.PACKAGES:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        return mock.MagicMock(__name__=spec.name, __path__=[], __spec__=spec)

    def exec_module(self, module):
        pass


sys.meta_path.append(Absent())


class Parsed(Exception):
    """Ends a worker's start once its flags are read, before it looks for the model or a GPU."""


def stop(settings, *_):
    raise Parsed(vars(settings))


def sglang(words):
    from sglang.srt.server_args import ServerArgs

    parser = argparse.ArgumentParser()
    ServerArgs.add_cli_args(parser)
    settings = vars(parser.parse_args(words))
    # Older releases keep these under their long names.
    return {"tp_size": settings.get("tensor_parallel_size"), "dp_size": settings.get("data_parallel_size")} | settings


def dynamo_sglang(words):
    from dynamo.sglang import args

    with mock.patch.object(args, "should_fetch_model", stop):
        asyncio.run(args.parse_args(words))


def dynamo_trtllm(words):
    from dynamo.trtllm import args

    return vars(args.parse_args(words))


def dynamo_vllm(words):
    from dynamo.vllm import args

    own, engine = args._parse_cli_args(words)
    return vars(engine) | {"disaggregation_mode": own.disaggregation_mode}


PARSERS = {
    "sglang.launch_server": sglang,
    "dynamo.sglang": dynamo_sglang,
    "dynamo.trtllm": dynamo_trtllm,
    "dynamo.vllm": dynamo_vllm,
}


def parse(command):
    module = command.index("-m") + 1
    with contextlib.redirect_stderr(io.StringIO()) as said, contextlib.redirect_stdout(sys.stderr):
        try:
            return PARSERS[command[module]](command[module + 1 :])
        except Parsed as parsed:
            return parsed.args[0]
        except SystemExit:
            return {"refused": said.getvalue()[-300:]}


with open(commands_file) as file:
    print(json.dumps([parse(command) for command in json.load(file)], default=str))
