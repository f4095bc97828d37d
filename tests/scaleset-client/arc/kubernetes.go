package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

const account = "/var/run/secrets/kubernetes.io/serviceaccount/"

type object = map[string]any

var kubernetes = http.Client{Timeout: 30 * time.Second}

// call sends body to the API server, and reads the answer into result. SSL_CERT_FILE names the cluster's CA.
func call(method, path string, body, result any) error {
	token, err := os.ReadFile(account + "token")
	if err != nil {
		return err
	}
	sent, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(method, "https://"+os.Getenv("KUBERNETES_SERVICE_HOST")+path, bytes.NewReader(sent))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+string(token))
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := kubernetes.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= 300 {
		return fmt.Errorf("%s %s: %s: %s: %w", method, path, response.Status, answer, err)
	}
	if result == nil {
		return nil
	}
	return json.Unmarshal(answer, result)
}

func arcPath(plural string) string {
	return "/apis/actions.github.com/v1alpha1/namespaces/" + *namespace + "/" + plural
}
