package liveness

import (
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// lookUpID fails with ENOENT if no namespace has the nsid. It asks for the one
// ID because a dump of all can skip a live one while others are being removed.
func lookUpID(id int32) error {
	req := nl.NewNetlinkRequest(unix.RTM_GETNSID, 0)
	req.AddData(nl.NewRtGenMsg())
	req.AddData(nl.NewRtAttr(unix.NETNSA_NSID, nl.Uint32Attr(uint32(id))))
	_, err := req.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWNSID)
	return err
}

// lookUpLink fails with ENODEV if the namespace with the nsid has no such interface.
func lookUpLink(id int32, name string) error {
	req := nl.NewNetlinkRequest(unix.RTM_GETLINK, 0)
	req.AddData(nl.NewIfInfomsg(unix.AF_UNSPEC))
	req.AddData(nl.NewRtAttr(unix.IFLA_TARGET_NETNSID, nl.Uint32Attr(uint32(id))))
	req.AddData(nl.NewRtAttr(unix.IFLA_IFNAME, nl.ZeroTerminated(name)))
	_, err := req.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWLINK)
	return err
}
