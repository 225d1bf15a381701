package block

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

// Each call of Next after the first stands for a claim that lost a race.
func TestRequestsOfEachAttempt(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		fmt.Fprint(w, `{"kind": "Table", "columnDefinitions": [{"name": "CIDR"}]}`)
	}))
	defer server.Close()
	client, err := kube.NewClient(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}

	// A look for blocks of other sizes takes one more request, and the first look reads the unlabelled blocks too.
	for mask, want := range map[int][]int32{32: {1, 1, 1, 1, 3, 2}, 26: {3, 2}} {
		search := Search{
			Client:  client,
			Subnets: []selector.Subnet{subnet(t, "10.0.0.0/16", mask)},
			Suits:   func(selector.Subnet, netip.Prefix) bool { return true },
		}
		var got []int32
		for range want {
			if _, err := search.Next(t.Context()); err != nil {
				t.Fatal(err)
			}
			got = append(got, requests.Swap(0))
		}
		if !slices.Equal(got, want) {
			t.Errorf("the attempts at a /%d made %v requests, want %v", mask, got, want)
		}
	}
}
