package kube

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"k8s.io/client-go/rest"
)

const maxStatus = 1 << 20

// NewClientOver is like NewClient for a caller that needs a say in how
// connections are made and kept. It gives transport the TLS settings of config.
func NewClientOver(config *rest.Config, transport *http.Transport) (*Client, error) {
	return newClient(config, func(config *rest.Config) (_ *http.Client, err error) {
		if transport.TLSClientConfig, err = rest.TLSConfigFor(config); err != nil {
			return nil, err
		}
		if transport.Proxy = config.Proxy; config.Proxy == nil {
			transport.Proxy = http.ProxyFromEnvironment
		}
		authenticated, err := rest.HTTPWrappersForConfig(config, transport)
		return &http.Client{Transport: authenticated}, err
	})
}

// Stream is like Do for an answer that is endless, or too large to hold.
func (c *Client) Stream(ctx context.Context, r Request) (io.ReadCloser, error) {
	req, err := c.build(ctx, r)
	if err != nil {
		return nil, err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", r.Verb, r.Resource, err)
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		defer resp.Body.Close()
		body, _ := io.ReadAll(io.LimitReader(resp.Body, maxStatus)) // The status says enough.
		return nil, newStatusError(r, resp.StatusCode, body)
	}
	return resp.Body, nil
}
