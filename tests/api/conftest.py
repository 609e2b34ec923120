import built_package
import pytest


@pytest.fixture
def rumor():
    return built_package.load()


@pytest.fixture
def torch():
    import torch

    return torch
