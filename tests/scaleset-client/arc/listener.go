package main

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/actions/scaleset"
	"github.com/actions/scaleset/listener"
)

// A listener of ARC's is a pod, which takes this long to start, and is made again if it fails.
const podStart = 4 * time.Second

// scaler keeps minRunners plus one runner for each assigned job, as ARC does.
type scaler struct {
	client  *scaleset.Client
	id      int
	set     resource
	runners map[string]int64
}

// startListener returns a function that closes the session and removes the idle runners.
func startListener(client *scaleset.Client, id int, set resource) func() {
	ctx, cancel := context.WithCancel(context.Background())
	s, done := &scaler{client, id, set, map[string]int64{}}, make(chan struct{})
	go func() {
		defer close(done)
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(podStart):
				log.Printf("the listener of set %d has ended: %v", id, s.listen(ctx))
			}
		}
	}()
	return func() {
		cancel()
		<-done
		for name, runner := range s.runners {
			// GitHub refuses this for a runner that has a job.
			log.Printf("removing %s: %v", name, client.RemoveRunner(context.Background(), runner))
		}
		clear(s.runners)
	}
}

func (s *scaler) listen(ctx context.Context) error {
	spec := object{"runnerScaleSetId": s.id, "autoscalingRunnerSetNamespace": *namespace}
	own := object{"apiVersion": "actions.github.com/v1alpha1", "kind": "AutoscalingListener", "metadata": object{"name": "arc"}, "spec": spec}
	_ = call(http.MethodDelete, arcPath("autoscalinglisteners/arc"), object{}, nil)
	if err := call(http.MethodPost, arcPath("autoscalinglisteners"), own, nil); err != nil {
		return err
	}
	session, err := s.client.MessageSessionClient(context.WithoutCancel(ctx), s.id, "arc")
	if err != nil {
		return err
	}
	l, err := listener.New(session, listener.Config{ScaleSetID: s.id, MaxRunners: s.set.Spec.MaxRunners})
	if err == nil {
		err = l.Run(ctx, s)
	}
	return errors.Join(err, session.Close(context.Background()))
}

func (s *scaler) HandleJobStarted(context.Context, *scaleset.JobStarted) error { return nil }

func (s *scaler) HandleJobCompleted(_ context.Context, job *scaleset.JobCompleted) error {
	delete(s.runners, job.RunnerName)
	return nil
}

func (s *scaler) HandleDesiredRunnerCount(ctx context.Context, assigned int) (int, error) {
	for len(s.runners) < min(s.set.Spec.MinRunners+assigned, s.set.Spec.MaxRunners) {
		if err := s.addRunner(ctx); err != nil {
			return 0, err
		}
	}
	return len(s.runners), nil
}

func (s *scaler) addRunner(ctx context.Context) error {
	pod := fmt.Sprintf("%s-runner-%s", *name, strings.ToLower(rand.Text()[:5]))
	config, err := s.client.GenerateJitRunnerConfig(ctx, &scaleset.RunnerScaleSetJitRunnerSetting{Name: pod, WorkFolder: "_work"}, s.id)
	if err != nil {
		return err
	}
	s.runners[pod] = int64(config.Runner.ID)
	var files map[string]string
	decoded, err := base64.StdEncoding.DecodeString(config.EncodedJITConfig)
	if err = errors.Join(err, json.Unmarshal(decoded, &files)); err != nil {
		return err
	}
	script := ""
	for file, content := range files {
		script += fmt.Sprintf("echo %s | base64 -d >%s; ", content, file)
	}
	runner := object{"name": "runner", "image": s.set.Spec.Template.Spec.Containers[0].Image, "command": []string{"sh", "-c", script + "exec ./run.sh"}}
	spec := object{"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "containers": []object{runner}}
	return call(http.MethodPost, "/api/v1/namespaces/"+*namespace+"/pods", object{"metadata": object{"name": pod}, "spec": spec}, nil)
}
