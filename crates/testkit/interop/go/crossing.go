package main

import (
	"bytes"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	crossingKey = "a/b=c.d-e_f"
	binaryValue = "\x00\xff\r\n"
	reportName  = "q3/report ???>>>.bin"
)

// cross checks and changes the buckets that xtask/examples/crossing.rs wrote, and writes the same
// contents for it to check.
func cross(url string) {
	js := must(jetstream.New(connect(url)))
	checkValues(must(js.KeyValue(background, "rust")))
	checkObjects(must(js.ObjectStore(background, "rust")))
	writeValues(must(js.CreateKeyValue(background, jetstream.KeyValueConfig{Bucket: "client", History: 5})))
	writeObjects(must(js.CreateObjectStore(background, jetstream.ObjectStoreConfig{Bucket: "client"})))
}

func changes(kv jetstream.KeyValue, key string) []string {
	var lines []string
	for _, entry := range must(kv.History(background, key)) {
		lines = append(lines, fmt.Sprintf("%d %v %s", entry.Revision(), entry.Operation(), entry.Value()))
	}
	return lines
}

func checkValues(kv jetstream.KeyValue) {
	equal(must(kv.Status(background)).History(), 5)
	equal(changes(kv, crossingKey), []string{"1 KeyValuePutOp one", "2 KeyValuePutOp " + binaryValue})
	equal(changes(kv, "deleted"), []string{"3 KeyValuePutOp kept", "4 KeyValueDeleteOp "})
	equal(changes(kv, "purged"), []string{"6 KeyValuePurgeOp "})
	equal(changes(kv, "empty"), []string{"7 KeyValuePutOp "})
	equal(string(must(kv.Get(background, crossingKey)).Value()), binaryValue)
	equal(string(must(kv.Get(background, "empty")).Value()), "")
	for _, key := range []string{"deleted", "purged"} {
		_, err := kv.Get(background, key)
		fails(err, jetstream.ErrKeyNotFound)
	}
	equal(must(kv.Keys(background)), []string{crossingKey, "empty"})
	must(kv.Update(background, crossingKey, []byte("three"), 2))
}

func writeValues(kv jetstream.KeyValue) {
	first := must(kv.Create(background, crossingKey, []byte("one")))
	must(kv.Update(background, crossingKey, []byte(binaryValue), first))
	must(kv.PutString(background, "deleted", "kept"))
	check(kv.Delete(background, "deleted"))
	must(kv.PutString(background, "purged", "lost"))
	check(kv.Purge(background, "purged"))
	must(kv.Put(background, "empty", nil))
}

// report is two chunks and a bit.
func report() (jetstream.ObjectMeta, []byte) {
	content := make([]byte, 300_000)
	for i := range content {
		content[i] = byte(i % 251)
	}
	return jetstream.ObjectMeta{
		Name:        reportName,
		Description: "Résumé ✓",
		Headers:     nats.Header{"X-Tag": {"a", "b"}},
		Metadata:    map[string]string{"owner": "finance"},
		Opts:        &jetstream.ObjectMetaOptions{ChunkSize: 128 << 10},
	}, content
}

func checkObjects(store jetstream.ObjectStore) {
	var names []string
	for _, info := range must(store.List(background)) {
		names = append(names, info.Name)
	}
	equal(names, []string{reportName, "empty", "latest"})
	_, err := store.GetInfo(background, "deleted")
	fails(err, jetstream.ErrObjectNotFound)

	meta, content := report()
	info := must(store.GetInfo(background, reportName))
	equal(info.ObjectMeta, meta)
	equal(info.Size, 300_000)
	equal(info.Chunks, 3)
	equal(bytes.Equal(must(store.GetBytes(background, reportName)), content), true)
	link := must(store.GetInfo(background, "latest")).Opts.Link
	equal(*link, jetstream.ObjectLink{Bucket: "rust", Name: reportName})
	equal(bytes.Equal(must(store.GetBytes(background, "latest")), content), true)
	equal(must(store.GetString(background, "empty")), "")
	must(store.PutString(background, reportName, "short"))
}

func writeObjects(store jetstream.ObjectStore) {
	meta, content := report()
	info := must(store.Put(background, meta, bytes.NewReader(content)))
	must(store.PutBytes(background, "empty", nil))
	must(store.AddLink(background, "latest", info))
	must(store.PutString(background, "deleted", "lost"))
	check(store.Delete(background, "deleted"))
}
