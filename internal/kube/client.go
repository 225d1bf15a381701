// Package kube makes the few requests that this project has of the API
// server. It takes credentials and transport from client-go, and leaves out
// the clientset, whose start-up cost every CNI call would pay.
package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"k8s.io/client-go/rest"

	"github.com/ippool-ipam/ippool-ipam/internal/version"
)

const (
	maxResponse = 256 << 20

	throttlePause = 500 * time.Millisecond
	maxThrottled  = 20
)

// A Client sends each request once, unless it is [Client.Patient]: its callers
// know better than a retry loop what a failure means, and how long they can wait.
type Client struct {
	http *http.Client
	base *url.URL
	// retries is how often a request is repeated after a 429.
	retries int
}

// NewClient returns a client for a server.
func NewClient(config *rest.Config) (*Client, error) { return newClient(config, rest.HTTPClientFor) }

// Connect returns a client for the server of a kubeconfig. See [LoadKubeconfig].
func Connect(kubeconfig string) (*Client, error) {
	config, err := LoadKubeconfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	return NewClient(config)
}

func newClient(config *rest.Config, httpClientFor func(*rest.Config) (*http.Client, error)) (*Client, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = "ippool-ipam/" + version.String()
	base, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	client, err := httpClientFor(config)
	if err != nil {
		return nil, err
	}
	return &Client{http: client, base: base}, nil
}

// Patient returns a client that waits some seconds for a 429 to pass, as
// kubectl does. The API server answers so while it sets up a new CRD.
func (c *Client) Patient() *Client {
	return &Client{http: c.http, base: c.base, retries: maxThrottled}
}

// A Request is one call to the API server.
type Request struct {
	Verb        string // as RBAC names it: get, list, create, patch or delete
	Resource    Resource
	Name        string
	Subresource string
	Query       url.Values
	// Body, unless nil, is sent as JSON: as a merge patch if Verb is patch.
	Body any
}

// Do sends a request and decodes the answer into out, unless that is nil.
// A refusal is a [*StatusError].
func (c *Client) Do(ctx context.Context, r Request, out any) error {
	for left := c.retries; ; left-- {
		err := c.try(ctx, r, out)
		if left == 0 || !HasStatus(err, http.StatusTooManyRequests) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(throttlePause):
		}
	}
}

func (c *Client) try(ctx context.Context, r Request, out any) error {
	req, err := c.build(ctx, r)
	if err != nil {
		return err
	}
	status, body, err := c.send(req)
	switch {
	case err != nil:
		return fmt.Errorf("%s %s: %w", r.Verb, r.Resource, err)
	case status >= http.StatusMultipleChoices:
		return newStatusError(r, status, body)
	case out == nil:
		return nil
	}
	if err := json.Unmarshal(body, out); err != nil {
		return fmt.Errorf("%s %s: the answer is not what an API server sends: %w", r.Verb, r.Resource, err)
	}
	return nil
}

func (c *Client) build(ctx context.Context, r Request) (*http.Request, error) {
	method, contentType := http.MethodGet, "application/json"
	switch r.Verb {
	case "create":
		method = http.MethodPost
	case "delete":
		method = http.MethodDelete
	case "patch":
		method, contentType = http.MethodPatch, "application/merge-patch+json"
	}
	var body []byte
	if r.Body != nil {
		var err error
		if body, err = json.Marshal(r.Body); err != nil {
			return nil, err
		}
	}
	u := c.base.JoinPath(r.Resource.path(), url.PathEscape(r.Name), r.Subresource)
	u.RawQuery = r.Query.Encode()
	req, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json")
	req.Header.Set("Content-Type", contentType)
	return req, nil
}

// send returns when the request's context ends, even if a credential plugin,
// which is not told about that, still hangs.
func (c *Client) send(req *http.Request) (int, []byte, error) {
	type answer struct {
		status int
		body   []byte
		err    error
	}
	done := make(chan answer, 1)
	go func() {
		resp, err := c.http.Do(req)
		if err != nil {
			done <- answer{err: err}
			return
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(io.LimitReader(resp.Body, maxResponse))
		done <- answer{resp.StatusCode, body, err}
	}()
	var a answer
	select {
	case a = <-done:
	case <-req.Context().Done():
	}
	if err := req.Context().Err(); err != nil && (a.status == 0 || a.err != nil) {
		a.err = fmt.Errorf("no answer from %s in time: %w", c.base.Host, err)
	}
	return a.status, a.body, a.err
}
