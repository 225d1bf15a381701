package alloc

import (
	"strings"
	"testing"
)

func TestHolderShortensOnlyARuntimesContainerID(t *testing.T) {
	for id, shown := range map[string]string{
		strings.Repeat("0123456789abcdef", 4): "0123456789abc",
		"cnitool-77383ca0a0715733ca6f":        "cnitool-77383ca0a0715733ca6f",
	} {
		l := Lease{Attachment: Attachment{Network: "pods", ContainerID: id, IfName: "eth0"}, Pod: Pod{Namespace: "shop", Name: "web"}}
		if got, want := l.Holder(), `pod "shop/web" (container "`+shown+`" interface "eth0" on network "pods")`; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
