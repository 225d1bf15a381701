package retain

import (
	"errors"
	"fmt"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// ErrUnavailable is wrapped by the errors that may pass with no change to the
// configuration, other than an [*AttachedError].
var ErrUnavailable = errors.New("cannot attach a retained address")

// An AttachedError reports that another sandbox may be using a holder's address.
type AttachedError struct {
	Address cluster.Retained
	// Here says that the sandbox is on the node that asks.
	Here bool
}

func (e *AttachedError) Error() string {
	const attached = "the pod's address is still attached to"
	old, release := e.Address.Attachment, "ippoolctl release --force "+e.Address.IP.String()
	if e.Here {
		return fmt.Sprintf(`%s sandbox %.13q on node %q; wait for the kubelet to stop it, or use "crictl stopp"; if it is gone, run %q`, attached, old.ContainerID, old.Node, release)
	}
	return fmt.Sprintf("%s node %q; wait for the old pod to stop or, if that machine is off, delete its Node, taint it node.kubernetes.io/out-of-service, or run %q",
		attached, old.Node, release)
}

func keptUntil(r cluster.Retained, pools []selector.Pool) string {
	if expiry, expires := r.Expiry(pools); expires {
		return "until " + expiry.Format(time.RFC3339)
	}
	return "for ever"
}
