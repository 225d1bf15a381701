package release

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
)

// ErrNotRetained is wrapped by the error for an address that no pool with retain has given.
var ErrNotRetained = errors.New("no pool with retain has given")

// InCluster detaches or forgets a retained address, wherever it is, along with
// its holder's address of the other family.
func (r Request) InCluster(ctx context.Context, client *kube.Client) (Report, error) {
	named, err := r.findRetained(ctx, client)
	if err != nil {
		return Report{}, err
	}
	if err := r.checkRetained(named); err != nil {
		return Report{}, err
	}
	others, err := client.RetainedBy(ctx, named.Holder)
	if err != nil {
		return Report{}, err
	}
	others = slices.DeleteFunc(others, func(other cluster.Retained) bool {
		return other.IP == named.IP || other.Attachment.Node != named.Attachment.Node || other.Attachment.ContainerID != named.Attachment.ContainerID
	})
	// The named one goes last, so that the same command finishes a job that was cut short.
	if err := r.write(ctx, client, append(slices.Clone(others), named)); err != nil {
		return Report{}, err
	}
	rep, all := Report{DryRun: r.DryRun, Freed: []report.Lease{}}, append([]cluster.Retained{named}, others...)
	if named.IsAttached() {
		rep.Detached = all
	}
	if r.Forget {
		rep.Forgotten = all
	}
	return rep, nil
}

func (r Request) findRetained(ctx context.Context, client *kube.Client) (cluster.Retained, error) {
	b, _, err := client.Block(ctx, netip.PrefixFrom(r.IP, r.IP.BitLen()))
	switch {
	case b.Retained != nil:
		return *b.Retained, nil
	case err != nil && !kube.IsNotFound(err):
		return cluster.Retained{}, err
	}
	return cluster.Retained{}, fmt.Errorf("%w %s; any other address is released on its own node", ErrNotRetained, r.IP)
}

func (r Request) checkRetained(a cluster.Retained) error {
	pod, sandbox := a.Holder.Pod(), a.Attachment
	switch {
	case r.Network != "" && r.Network != a.Holder.Network:
		return fmt.Errorf("%s is held by pod %q on network %q, not on the one you named", r.IP, pod, a.Holder.Network)
	case !a.IsAttached() && !r.Forget:
		return fmt.Errorf("%s is attached to no node, and pod %q can use it on any node; to free it for other pods, add --forget", r.IP, pod)
	case !a.IsAttached():
	case !strings.HasPrefix(sandbox.ContainerID, r.Container):
		return fmt.Errorf("%s is attached to container %q of pod %q on node %q, not to the one you named", r.IP, sandbox.ContainerID, pod, sandbox.Node)
	case !r.Force:
		return fmt.Errorf("%s is attached to pod %q on node %q, which may still run it; "+
			"add --force only once that machine is off or the container is gone, or two pods would have the address", r.IP, pod, sandbox.Node)
	}
	return nil
}

func (r Request) write(ctx context.Context, client *kube.Client, addresses []cluster.Retained) (err error) {
	if r.DryRun {
		return nil
	}
	var lingering []error
	for _, a := range addresses {
		if r.Forget {
			err = client.FreeRetained(ctx, a)
		} else {
			_, err = client.UpdateRetained(ctx, a.Detached(time.Now()))
		}
		switch {
		case errors.Is(err, kube.ErrFinalizers):
			lingering = append(lingering, fmt.Errorf("%s is not free yet: %w", a.IP, err))
		case errors.Is(err, kube.ErrChanged):
			return fmt.Errorf("%s has just been released or changed hands; look again", a.IP)
		case kube.HasStatus(err, http.StatusForbidden):
			return fmt.Errorf("%w; a node's own credential will not do, so pass --kubeconfig with an administrator's", err)
		case err != nil:
			return err
		}
	}
	return errors.Join(lingering...)
}
