package netconf

import (
	"encoding/json"

	"github.com/containernetworking/cni/pkg/types"
)

// Attachments returns the attachments that a GC call says are in use, and
// whether it says anything about them at all. The specification and libcni
// have disagreed on the key, so both count.
func Attachments(data []byte) (valid []types.GCAttachment, given bool, err error) {
	var conf map[string]json.RawMessage
	if err := json.Unmarshal(data, &conf); err != nil {
		return nil, false, undecodable("", err)
	}
	for _, field := range []string{"cni.dev/valid-attachments", "cni.dev/attachments"} {
		raw, ok := conf[field]
		if !ok {
			continue
		}
		var listed []types.GCAttachment
		if err := plain(&listed)(field, raw); err != nil {
			return nil, false, err
		}
		for _, a := range listed {
			// Such an entry stands for a live pod, which could be any of them.
			if a.ContainerID == "" || a.IfName == "" {
				return nil, false, invalid(field, "has an entry without containerID or ifname; nothing was freed")
			}
		}
		valid, given = append(valid, listed...), true
	}
	return valid, given, nil
}
