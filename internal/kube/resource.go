package kube

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
)

// A Resource is a collection of objects.
type Resource struct {
	APIVersion string
	Plural     string
	Namespace  string
}

func (r Resource) path() string {
	root := "apis"
	if r.group() == "" {
		root = "api"
	}
	if r.Namespace == "" {
		return path.Join(root, r.APIVersion, r.Plural)
	}
	return path.Join(root, r.APIVersion, "namespaces", url.PathEscape(r.Namespace), r.Plural)
}

func (r Resource) group() string {
	if group, _, ok := strings.Cut(r.APIVersion, "/"); ok {
		return group
	}
	return ""
}

// String returns the name that kubectl and RBAC use.
func (r Resource) String() string { return strings.TrimSuffix(r.Plural+"."+r.group(), ".") }

// A Consistency says how fresh a list must be.
type Consistency int

const (
	// Cached lists come from the API server's memory. They are cheap, and may
	// be a moment behind.
	Cached Consistency = iota
	// Consistent lists show every write that was complete when they began.
	// They are read in pages.
	Consistent
)

// List returns the objects of a resource that match a label selector.
func List[T any](ctx context.Context, c *Client, r Resource, labels string, consistency Consistency) ([]T, error) {
	query := url.Values{"resourceVersion": {"0"}}
	if consistency == Consistent {
		query = url.Values{"limit": {"1000"}}
	}
	if labels != "" {
		query.Set("labelSelector", labels)
	}
	var items []T
	for {
		var page struct {
			Metadata *struct {
				Continue string `json:"continue"`
			} `json:"metadata"`
			Items []T `json:"items"`
		}
		if err := c.Do(ctx, Request{Verb: "list", Resource: r, Query: query}, &page); err != nil {
			return nil, err
		}
		if page.Metadata == nil {
			// Taking this for an empty list would make every pool and block vanish.
			return nil, fmt.Errorf("list %s: the answer is not a list", r)
		}
		items = append(items, page.Items...)
		if page.Metadata.Continue == "" {
			return items, nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

// listIfDefined is List for a custom resource, of which there are none until
// its CRD is installed.
func listIfDefined[T any](ctx context.Context, c *Client, r Resource, labels string) ([]T, error) {
	items, err := List[T](ctx, c, r, labels, Cached)
	if HasStatus(err, http.StatusNotFound) {
		return nil, nil
	}
	// Authorization comes first, so without the project's RBAC a missing CRD
	// shows as 403. Discovery is open to every client.
	if HasStatus(err, http.StatusForbidden) {
		discovery := Request{Verb: "get", Resource: Resource{APIVersion: r.APIVersion}}
		if HasStatus(c.Do(ctx, discovery, nil), http.StatusNotFound) {
			return nil, nil
		}
	}
	return items, err
}
