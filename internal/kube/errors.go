package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ippool-ipam/ippool-ipam/internal/printable"
)

// A StatusError is the refusal of a request. The predicates of apierrors work
// on it, but see [IsNotFound].
type StatusError struct {
	Code     int
	Verb     string
	Resource Resource

	cause    *apierrors.StatusError
	notFound bool
}

// explain says which request failed, and why.
func (c *Client) explain(ctx context.Context, r Request, err error) error {
	if cause, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return &StatusError{Code: int(cause.ErrStatus.Code), Verb: r.Verb, Resource: r.Resource, cause: cause, notFound: c.confirmNotFound(ctx, r, cause)}
	}
	if ctx.Err() != nil {
		err = fmt.Errorf("no answer from %s in time: %w", c.rest.Get().URL().Host, ctx.Err())
	}
	return fmt.Errorf("%s %s: %w", r.Verb, r.Resource, err)
}

// confirmNotFound decides what [IsNotFound] will say of a refusal.
func (c *Client) confirmNotFound(ctx context.Context, r Request, refusal *apierrors.StatusError) bool {
	switch details := refusal.ErrStatus.Details; {
	case !apierrors.IsNotFound(refusal):
		// Authorization comes first, so without the project's RBAC a missing CRD shows as 403.
		return apierrors.IsForbidden(refusal) && r.Verb == "list" && c.Lacks(ctx, r.Resource)
	case r.Name != "" && details != nil && details.Name == r.Name && !apierrors.IsUnexpectedServerError(refusal):
		return true
	}
	// For a missing CRD the API server sends the same plain "404 page not found" as many a proxy.
	return c.Lacks(ctx, r.Resource)
}

func (e *StatusError) Unwrap() error { return e.cause }

func (e *StatusError) Error() string {
	text, message := fmt.Sprintf("%s %s: %d %s", e.Verb, e.Resource, e.Code, http.StatusText(e.Code)), e.cause.Error()
	if body, ok := apierrors.StatusCause(e.cause, metav1.CauseTypeUnexpectedServerResponse); ok {
		message = body.Message
	}
	if short, ok := e.denial(message); ok {
		return short
	}
	if message != "" && message != http.StatusText(e.Code) {
		text += fmt.Sprintf(": %.400q", message)
	}
	switch {
	case e.Code == http.StatusUnauthorized:
		return text + "; renew the credential in the kubeconfig"
	case e.Code == http.StatusForbidden:
		return text + fmt.Sprintf("; the credential needs the permission to %s %s (see conf/rbac)", e.Verb, e.Resource)
	case e.Code == http.StatusNotFound && !e.notFound:
		return text + "; check the server's address, and any proxy in front of it"
	}
	return text
}

// denial shortens the server's message if it is from an admission policy or from
// authorization. Both repeat the request, and bury the cause at the end.
func (e *StatusError) denial(message string) (string, bool) {
	status := fmt.Sprint(e.Code, " ", http.StatusText(e.Code))
	_, denial, _ := strings.Cut(message, "forbidden: ")
	denial, reason, _ := strings.Cut(denial, ": ")
	if rest, ok := strings.CutPrefix(denial, "ValidatingAdmissionPolicy '"); ok {
		policy, _, _ := strings.Cut(rest, "'")
		return fmt.Sprintf("%s %s: %s by policy %q: %.400q", e.Verb, e.Resource.Plural, status, policy, reason), true
	}
	var user, verb, resource string
	if _, err := fmt.Sscanf(denial, "User %q cannot %s resource %q", &user, &verb, &resource); err != nil {
		return "", false
	}
	permission := verb + " " + strings.Replace(resource, e.Resource.Plural, e.Resource.String(), 1)
	text := fmt.Sprintf("%s: user %q needs the permission to %.200s (see conf/rbac)", status, user, printable.Text(permission))
	if reason != "" {
		text += fmt.Sprintf(": %.400q", reason)
	}
	return text, true
}

// HasStatus reports whether err is a refusal with that HTTP status.
func HasStatus(err error, code int) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && status.Code == code
}

// IsNotFound reports that the API server itself says that there is no such
// object, or that it does not serve the resource. apierrors.IsNotFound is true
// for any 404, which may come from a proxy in front of the server.
func IsNotFound(err error) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && status.notFound
}
