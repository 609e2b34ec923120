"""rumor's image models in PyTorch, under the same tensor names. Each takes [N, C, H, W] floats."""

from itertools import pairwise

from torch import nn
from torch.nn.functional import max_pool2d


class Mlp(nn.Module):
    def __init__(self, *widths):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise(widths))

    def forward(self, x):
        x = x.flatten(1)
        for index, layer in enumerate(self.layers):
            x = layer(x.relu() if index else x)
        return x


class Cnn(Mlp):
    def __init__(self, shape, channels, classes):
        pixels = (shape[1] >> len(channels)) * (shape[2] >> len(channels))
        super().__init__(channels[-1] * pixels, 128, classes)
        pairs = pairwise((shape[0], *channels))
        self.convs = nn.ModuleList(nn.Conv2d(*pair, 3, padding=1) for pair in pairs)

    def forward(self, x):
        for conv in self.convs:
            x = max_pool2d(conv(x).relu(), 2)
        return super().forward(x)


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class ResNet(nn.Module):
    def __init__(self, channels, depth, classes):
        super().__init__()
        self.conv1 = nn.Conv2d(channels, 16, 3, 1, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(16)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(*(Block(width if i else before, width) for i in range((depth - 2) // 6)))
            for before, width in ((16, 16), (16, 32), (32, 64))
        )
        self.fc = nn.Linear(64, classes)

    def forward(self, x):
        x = self.layer3(self.layer2(self.layer1(self.bn1(self.conv1(x)).relu())))
        return self.fc(x.mean((2, 3)))
