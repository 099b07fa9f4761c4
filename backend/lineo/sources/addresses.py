"""Which network addresses are the public internet's, and which no graph may ever lead to unasked."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

_END_IN_IPV4 = (ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96"))
# Python calls all IPv6 global that it has no name for, and its list for IPv4 depends on its patch level.
_IPV6_INTERNET, _PROTOCOLS = ip_network("2000::/3"), ip_network("192.0.0.0/24")
# Besides link-local ones: those of Azure, AWS over IPv6, and Alibaba.
_METADATA = {*map(ip_address, ("168.63.129.16", "fd00:ec2::254", "100.100.100.200"))}


def is_public(address: str) -> bool:
    ip = _destination(address)
    is_routed = ip in _IPV6_INTERNET if ip.version == 6 else ip not in _PROTOCOLS
    return is_routed and ip.is_global and not ip.is_multicast and not has_credentials(address)


def has_credentials(address: str) -> bool:
    """Whether it may be where a cloud hands out the machine's."""
    return (ip := _destination(address)).is_link_local or ip in _METADATA


def _destination(address: str) -> IPv4Address | IPv6Address:
    ip = ip_address(address)
    if isinstance(ip, IPv4Address):
        return ip
    return IPv4Address(ip.packed[-4:]) if any(ip in each for each in _END_IN_IPV4) else ip.sixtofour or ip
