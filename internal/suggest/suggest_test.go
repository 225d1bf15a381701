package suggest

import "testing"

func TestNearest(t *testing.T) {
	known := []string{"cidr", "gw", "nodeSelector", "nodeMaskSize", "subnets"}
	for word, want := range map[string]string{
		"subnet":         "subnets",
		"CIDR":           "cidr",
		"cird":           "cidr",
		"node_mask_size": "nodeMaskSize",
		"selector":       "nodeSelector",
		"ip":             "",
		"banana":         "",
		"":               "",
	} {
		if got, ok := Nearest(word, known); got != want || ok != (want != "") {
			t.Errorf("Nearest(%q) = %q, %t; want %q", word, got, ok, want)
		}
	}
}
