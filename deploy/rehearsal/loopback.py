"""The deployment's brokers, configured by its own templates to run on loopback."""

from pathlib import Path

from deploy.services import TEMPLATES
from gossipknn.broker.folder import NetworkFolder
from gossipknn.broker.server import free_port
from gossipknn.transport.access import LOOPBACK


def broker_config(kind: str, folder: NetworkFolder, port: int, **values: object) -> Path:
    path, template = folder.path / f"{kind}-{port}.conf", TEMPLATES.get_template(f"{kind}.conf.j2")
    (store := folder.path / f"store-{port}").mkdir(exist_ok=True)
    values |= {"folder": folder.path, "store": store, "port": port, "interface": LOOPBACK}
    path.write_text(template.render(values))
    return path


def nats_configs(folder: NetworkFolder, ports: list[int]) -> dict[int, Path]:
    """One cluster, by MQTT port."""
    route_ports = {port: free_port() for port in ports}
    return {
        port: broker_config(
            "nats",
            folder,
            port,
            name=f"nats-{port}",
            route_port=route_ports[port],
            routes=[f"nats://{LOOPBACK}:{other}" for other in route_ports.values()],
        )
        for port in ports
    }
