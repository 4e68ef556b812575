"""Sidecars as editors write them."""

from lxml import etree

PREFIXES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "crs": "http://ns.adobe.com/camera-raw-settings/1.0/",
    "crss": "http://ns.adobe.com/camera-raw-saved-settings/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "dc": "http://purl.org/dc/elements/1.1/",
    "darktable": "http://darktable.sf.net/",
}


def xmp(attributes="", elements=""):
    prefixes = " ".join(
        f'xmlns:{name}="{uri}"' for name, uri in PREFIXES.items() if f"{name}:" in attributes + elements
    )
    return (
        f'<?xpacket begin="\ufeff"?><x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{PREFIXES["rdf"]}">'
        f'<rdf:Description rdf:about="" {prefixes} {attributes}>{elements}</rdf:Description>'
        '</rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
    ).encode()


def fields(content):
    """The photo's own simple properties, by their names without a prefix. None may be there twice."""
    found = []
    for description in etree.fromstring(content).findall("rdf:RDF/rdf:Description", PREFIXES):
        found += [*description.items(), *((child.tag, child.text) for child in description if not len(child))]
    found = [(etree.QName(name).localname, value) for name, value in found if not name.endswith("}about")]
    assert len(dict(found)) == len(found)
    return dict(found)
