// Debezium's embedded engine, for t/lib/SlotCtl/Debezium.pm.
//
//   Engine read LAST_ID PROPERTY=VALUE...   prints "op id" for each row, up to the
//                                           one with that id; or "error: causes"
//   Engine set-offset FILE JSON             replaces the value in an offset file

import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.source.SourceRecord;

public class Engine {
    private static final CountDownLatch done = new CountDownLatch(1);
    private static volatile boolean failed = false;
    private static String lastId;

    public static void main(String[] args) throws Exception {
        if (args[0].equals("set-offset")) {
            setOffset(Path.of(args[1]), args[2]);
            return;
        }

        Properties properties = new Properties();
        lastId = args[1];
        for (String setting : List.of(args).subList(2, args.length)) {
            String[] parts = setting.split("=", 2);
            properties.setProperty(parts[0], parts[1]);
        }

        DebeziumEngine<ChangeEvent<SourceRecord, SourceRecord>> engine = DebeziumEngine.create(Connect.class)
                .using(properties)
                .notifying(Engine::print)
                .using(Engine::finish)
                .build();
        new Thread(engine).start();
        done.await();
        if (!failed) {
            engine.close();
        }
        System.exit(0);
    }

    private static void print(List<ChangeEvent<SourceRecord, SourceRecord>> events,
            DebeziumEngine.RecordCommitter<ChangeEvent<SourceRecord, SourceRecord>> committer)
            throws InterruptedException {
        boolean sawLast = false;

        for (ChangeEvent<SourceRecord, SourceRecord> event : events) {
            if (event.value().value() instanceof Struct value && value.schema().field("after") != null) {
                String id = value.getStruct("after").get("id").toString();
                System.out.println(value.get("op") + " " + id);
                sawLast |= id.equals(lastId);
            }
            committer.markProcessed(event);
        }
        committer.markBatchFinished();
        if (sawLast) {
            done.countDown();
        }
    }

    private static void finish(boolean success, String message, Throwable error) {
        if (!success && done.getCount() > 0) {
            StringBuilder causes = new StringBuilder("error: " + message);
            for (Throwable cause = error; cause != null; cause = cause.getCause()) {
                causes.append(" / ").append(cause.getMessage());
            }
            System.out.println(causes.toString().replace('\n', ' '));
            failed = true;
        }
        done.countDown();
    }

    // The file is a serialized map from each source's key to its offset.
    @SuppressWarnings("unchecked")
    private static void setOffset(Path file, String json) throws Exception {
        Map<byte[], byte[]> offsets;

        try (ObjectInputStream in = new ObjectInputStream(Files.newInputStream(file))) {
            offsets = (Map<byte[], byte[]>) in.readObject();
        }
        offsets.replaceAll((key, value) -> json.getBytes(StandardCharsets.UTF_8));
        try (ObjectOutputStream out = new ObjectOutputStream(Files.newOutputStream(file))) {
            out.writeObject(offsets);
        }
    }
}
