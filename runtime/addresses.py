"""Which addresses a tenant's URL may reach."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Network = IPv4Network | IPv6Network

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# These pass `is_global` in some or all versions of Python: protocol assignments, Azure's host agent, and tunnels
# that lead to any IPv4 address.
_NOT_PUBLIC = [ip_network(each) for each in ("192.0.0.0/24", "168.63.129.16/32", "2001::/23", "2002::/16")]


def may_reach(host: str, allowed: Iterable[Network]) -> bool:
    """True for a public address, or one in an allowed network. Raises ValueError if `host` is no IP address."""
    address = _unwrapped(ip_address(host))
    return any(address in network for network in allowed) or _is_public(address)


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    if isinstance(address, IPv4Address):
        return address
    return IPv4Address(address.packed[-4:]) if address.ipv4_mapped or address in _NAT64 else address


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    unicast = address in _GLOBAL_UNICAST if address.version == 6 else not address.is_multicast
    return unicast and address.is_global and not any(address in network for network in _NOT_PUBLIC)
