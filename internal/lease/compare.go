package lease

import (
	"net/netip"
	"strings"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/lease/hostlocal"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// A verdict says how well the file of an address matches a lease.
type verdict int

// From the least alike to the most.
const (
	absent  verdict = iota // there is no file
	foreign                // someone else wrote it
	torn                   // it was written for the lease, and has been damaged
	intact                 // it is just as it was written for the lease
)

// A match is the lease that a file is most like.
type match struct {
	verdict verdict
	owner   alloc.Attachment
}

type matches map[netip.Addr]match

func (tx *Tx) compare(leases []alloc.Lease, files []hostlocal.File) matches {
	found, onDisk := matches{}, map[netip.Addr]hostlocal.File{}
	for _, f := range files {
		found[f.IP], onDisk[f.IP] = match{verdict: foreign}, f
	}
	for _, l := range leases {
		for _, written := range filesOf(l) {
			f, ok := onDisk[written.IP]
			if !ok {
				continue
			}
			v := judge(f, written)
			if v == foreign && f.Content() == written.Content() && tx.inUse(l) {
				v = torn // The pod is still in its namespace, so the file was only copied or touched.
			}
			if v > found[f.IP].verdict {
				found[f.IP] = match{v, l.Attachment}
			}
		}
	}
	return found
}

func (found matches) of(l alloc.Lease, ip netip.Addr) verdict {
	f := found[ip]
	if f.owner != l.Attachment {
		return min(f.verdict, foreign)
	}
	return f.verdict
}

func judge(onDisk, written hostlocal.File) verdict {
	sameOwner, sameTime := onDisk.Content() == written.Content(), onDisk.ModTime.Equal(written.ModTime)
	switch {
	case written.ContainerID == "" && sameTime:
		return intact
	case sameOwner && (sameTime || onDisk.ModTime.Equal(written.ModTime.Truncate(time.Second))):
		return intact // Some file systems keep whole seconds.
	case !sameOwner && strings.HasPrefix(written.Content(), onDisk.Content()):
		return torn
	case sameTime && written.ModTime.Nanosecond() != 0:
		return torn // Its bits changed without a write.
	}
	// A new file is foreign even if it names the same owner. host-local has then
	// served that owner again, in another namespace or boot than the lease records.
	return foreign
}
