"""ONNX Runtime's descriptions of devices and of their memory."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Self

from tenon import _native
from tenon._contexts import device_name, open_context, real_providers
from tenon._providers import short_name
from tenon.errors import InvalidArgument


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtDeviceMemoryType(IntEnum):
    DEFAULT = 0
    HOST_ACCESSIBLE = 5


class OrtMemoryInfoDeviceType(IntEnum):
    CPU = 0
    GPU = 1
    FPGA = 2
    NPU = 3


class OrtHardwareDeviceType(IntEnum):
    CPU = 0
    GPU = 1
    NPU = 2


class OrtDeviceVendorId(IntEnum):
    """The vendors' numbers on the PCI bus."""

    NONE = 0
    AMD = 0x1002
    NVIDIA = 0x10DE
    ARM = 0x13B5
    MICROSOFT = 0x1414
    HUAWEI = 0x19E5
    QUALCOMM = 0x5143
    INTEL = 0x8086


class OrtExecutionProviderDevicePolicy(IntEnum):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


VENDORS = {
    "cpu": OrtDeviceVendorId.NONE,
    "cuda": OrtDeviceVendorId.NVIDIA,
    "webgpu": OrtDeviceVendorId.NONE,
}
# The device that each of ONNX Runtime's allocators has its memory on.
ALLOCATORS = {
    "Cpu": "cpu",
    "CudaPinned": "cpu",
    "Cuda": "cuda",
    "WebGPU_Buffer": "webgpu",
    "WebGPU_Buf": "webgpu",
}


@dataclass(frozen=True)
class OrtDevice:
    """A kind of device and its number. `make` makes one, and the constructor is private."""

    _name: str
    _number: int

    @classmethod
    def make(cls, ort_device_name: str, device_id: int, vendor_id: int = -1) -> Self:
        if device_name(ort_device_name) not in VENDORS:
            raise InvalidArgument(f"a device is cpu, cuda or webgpu, not {ort_device_name!r}")
        return cls(device_name(ort_device_name), device_id)

    def device_id(self) -> int:
        return self._number

    def device_type(self) -> int:
        return OrtMemoryInfoDeviceType.CPU if self._name == "cpu" else OrtMemoryInfoDeviceType.GPU

    def device_vendor_id(self) -> int:
        return VENDORS[self._name]

    def device_mem_type(self) -> int:
        return OrtDeviceMemoryType.DEFAULT


@dataclass(frozen=True)
class OrtMemoryInfo:
    """Where a value lies, by the name of ONNX Runtime's allocator, such as `Cpu` or `Cuda`."""

    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType

    def __post_init__(self) -> None:
        if self.name not in ALLOCATORS:
            raise InvalidArgument(f"memory is one of {', '.join(ALLOCATORS)}, not {self.name!r}")

    @property
    def device_vendor_id(self) -> int:
        return VENDORS["cuda" if self.name == "CudaPinned" else self._device_name]

    @property
    def device_mem_type(self) -> OrtDeviceMemoryType:
        is_pinned = self.name == "CudaPinned"
        return OrtDeviceMemoryType.HOST_ACCESSIBLE if is_pinned else OrtDeviceMemoryType.DEFAULT

    @property
    def _device_name(self) -> str:
        return ALLOCATORS[self.name]


def host_memory() -> OrtMemoryInfo:
    return OrtMemoryInfo("Cpu", OrtAllocatorType.ORT_DEVICE_ALLOCATOR, 0, OrtMemType.DEFAULT)


@dataclass(frozen=True, kw_only=True)
class OrtHardwareDevice:
    """A processor. Only `get_ep_devices` makes one."""

    type: OrtHardwareDeviceType
    vendor_id: int
    """0 unless the provider implies it."""
    vendor: str
    device_id: int = 0
    metadata: dict[str, str]
    """`Description` is the device's name."""


@dataclass(frozen=True, kw_only=True)
class OrtEpDevice:
    """A provider on a device. Only `get_ep_devices` makes one."""

    ep_name: str
    device: OrtHardwareDevice
    ep_vendor: str = "Tenon"
    ep_metadata: dict[str, str] = field(default_factory=dict)
    ep_options: dict[str, str] = field(default_factory=dict)


def hardware_of(provider: str) -> OrtHardwareDevice:
    vendor = VENDORS["cuda" if provider == "tensorrt" else provider]
    return OrtHardwareDevice(
        type=OrtHardwareDeviceType.CPU if provider == "cpu" else OrtHardwareDeviceType.GPU,
        vendor_id=vendor,
        vendor=vendor.name if vendor else "",
        metadata={
            "Description": _native.context_info(open_context(provider, {}, 0).handle)["device"]
        },
    )


def get_ep_devices() -> list[OrtEpDevice]:
    """Each provider's default device, best first, unless it is a software GPU."""
    return [
        OrtEpDevice(ep_name=name, device=hardware_of(short_name(name))) for name in real_providers()
    ]
