package ipam

import (
	"context"

	"github.com/containernetworking/cni/pkg/skel"
	"golang.org/x/sys/unix"

	"github.com/ippool-ipam/ippool-ipam/internal/ledger"
)

// Del frees the attachment's lease, if it has one.
func (p Plugin) Del(args *skel.CmdArgs) error {
	return p.run("DEL", args, func(ctx context.Context, c *call) error {
		if len(c.base.Name) > unix.NAME_MAX {
			return nil // No ADD can have succeeded, and the runtime would repeat a failed DEL for ever.
		}
		return c.leases.Update(ctx, func(tx *ledger.Tx) error {
			if lease, ok := tx.Find(c.attachment()); ok {
				tx.Release(lease.Attachment, ledger.Released)
			}
			return nil
		})
	})
}
