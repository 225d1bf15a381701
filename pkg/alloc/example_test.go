package alloc_test

import (
	"context"
	"fmt"
	"net/netip"
	"os"

	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

func Example() {
	dir, err := os.MkdirTemp("", "leases")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)

	store := alloc.Store{Dir: dir, Now: func() alloc.Instant { return alloc.Instant{Boot: "example"} }}
	subnet := netip.MustParsePrefix("10.244.1.0/24")
	want := alloc.Want{Ranges: []alloc.Range{{Subnet: subnet, Gateway: subnet.Addr().Next(), Band: alloc.AutoBand(subnet)}}}
	lease := alloc.Lease{Attachment: alloc.Attachment{Network: "pods", ContainerID: "a", IfName: "eth0"}}

	var grant alloc.Grant
	err = store.Update(context.Background(), func(tx *alloc.Tx) (err error) {
		if grant, err = tx.Allocate(lease, []alloc.Want{want}, alloc.Policy{}); err != nil {
			return err
		}
		return tx.Commit()
	})
	fmt.Println(grant.Lease.IPs(), err)
	// Output: [10.244.1.17] <nil>
}
