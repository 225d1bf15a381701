package alloc

import (
	"encoding"
	"encoding/binary"
	"time"
)

func encodeLease(l Lease) []byte {
	var e encoder
	e.strings(l.Network, l.ContainerID, l.IfName, l.Space, l.Pod.Namespace, l.Pod.Name, l.Pod.UID, l.Netns.Path, l.Bound.Boot)
	e.numbers(l.Netns.Inode, l.Netns.Cookie, uint64(uint32(l.Netns.ID)), l.Netns.HostCookie, uint64(l.Bound.Uptime))
	e.numbers(uint64(len(l.Addresses)))
	for _, a := range l.Addresses {
		subnet, _ := a.Subnet.MarshalBinary() // It cannot fail.
		e.strings(string(a.IP.AsSlice()), string(subnet), string(a.Gateway.AsSlice()), a.Pool)
		e.numbers(uint64(a.Since.Unix()), uint64(a.Since.Nanosecond()))
	}
	return e
}

func decodeLease(record []byte) (Lease, bool) {
	d := decoder{rest: record}
	var l Lease
	l.Attachment = Attachment{Network: d.string(), ContainerID: d.string(), IfName: d.string()}
	l.Space = d.string()
	l.Pod = Pod{Namespace: d.string(), Name: d.string(), UID: d.string()}
	l.Netns.Path, l.Bound.Boot = d.string(), d.string()
	l.Netns.Inode, l.Netns.Cookie = d.number(), d.number()
	l.Netns.ID, l.Netns.HostCookie = int32(d.number()), d.number()
	l.Bound.Uptime = time.Duration(d.number())
	for n := d.number(); n > 0 && !d.failed; n-- {
		var a Address
		d.binary(&a.IP)
		d.binary(&a.Subnet)
		d.binary(&a.Gateway)
		a.Pool = d.string()
		a.Since = time.Unix(int64(d.number()), int64(d.number())).UTC()
		d.failed = d.failed || !a.IP.IsValid() || a.IP.Zone() != ""
		l.Addresses = append(l.Addresses, a)
	}
	return l, !d.failed && len(d.rest) == 0
}

// An encoder appends unsigned varints, and strings that follow their length.
type encoder []byte

func (e *encoder) numbers(numbers ...uint64) {
	for _, n := range numbers {
		*e = binary.AppendUvarint(*e, n)
	}
}

func (e *encoder) strings(strings ...string) {
	for _, s := range strings {
		e.numbers(uint64(len(s)))
		*e = append(*e, s...)
	}
}

// A decoder reads what an encoder wrote, and zero values once it has failed.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		*d = decoder{failed: true}
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) string() string {
	n := d.number()
	if n > uint64(len(d.rest)) {
		*d = decoder{failed: true}
		return ""
	}
	s := string(d.rest[:n])
	d.rest = d.rest[n:]
	return s
}

func (d *decoder) binary(into encoding.BinaryUnmarshaler) {
	if into.UnmarshalBinary([]byte(d.string())) != nil {
		*d = decoder{failed: true}
	}
}
