// Package scrape reads an agent's metrics and health as Prometheus and the
// kubelet would.
package scrape

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/test/internal/await"
)

// A Target is the host and port of an agent.
type Target string

// Get returns a page, and an error that quotes it unless its status is 200.
func (a Target) Get(path string) (string, error) {
	client := http.Client{Timeout: await.Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + string(a) + path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", path, response.Status, page)
	}
	return string(page), err
}

// Ready returns nil if the agent is ready, or else the reason.
func (a Target) Ready() error {
	_, err := a.Get("/readyz")
	return err
}

// Value returns a sample, which is named with its labels in their alphabetical
// order, as in ippool_ipam_addresses_used{family="IPv4",pool="default"}.
func (a Target) Value(sample string) (float64, error) {
	page, err := a.Get("/metrics")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(page) {
		if value, ok := strings.CutPrefix(line, sample+" "); ok {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, fmt.Errorf("no %s in:\n%s", sample, page)
}

// Await waits until a sample has a value.
func (a Target) Await(t testing.TB, sample string, want float64) {
	t.Helper()
	await.Until(t, sample, func() error {
		got, err := a.Value(sample)
		if err == nil && got != want {
			err = fmt.Errorf("it is %v, want %v", got, want)
		}
		return err
	})
}
