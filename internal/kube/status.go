package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
)

// A StatusError is the API server's refusal of a request.
type StatusError struct {
	Code     int
	Verb     string
	Resource Resource
	Message  string
	// About names the object that the server says the error is about.
	About string
}

func newStatusError(r Request, code int, body []byte) *StatusError {
	var status struct {
		Message string `json:"message"`
		Details struct {
			Name string `json:"name"`
		} `json:"details"`
	}
	if json.Unmarshal(body, &status) != nil || status.Message == "" {
		status.Message = string(bytes.TrimSpace(body))
	}
	return &StatusError{Code: code, Verb: r.Verb, Resource: r.Resource, Message: status.Message, About: status.Details.Name}
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("%s %s: %d %s", e.Verb, e.Resource, e.Code, http.StatusText(e.Code))
	if e.Message != "" && e.Message != http.StatusText(e.Code) {
		text += fmt.Sprintf(": %.400q", e.Message)
	}
	switch e.Code {
	case http.StatusUnauthorized:
		return text + "; renew the credential in the kubeconfig"
	case http.StatusForbidden:
		return text + fmt.Sprintf("; the credential needs the permission to %s %s (see conf/rbac)", e.Verb, e.Resource)
	}
	return text
}

// HasStatus reports whether err is a refusal with that HTTP status.
func HasStatus(err error, code int) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && status.Code == code
}

// isMissing reports that the API server itself says there is no such object.
// A bare 404 may come from a proxy in front of it.
func isMissing(err error, name string) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && status.Code == http.StatusNotFound && status.About == name
}
