import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.util.Properties;
import org.postgresql.PGConnection;
import org.postgresql.replication.LogSequenceNumber;
import org.postgresql.replication.PGReplicationStream;

/**
 * A change consumer on pgjdbc. It reads a test_decoding slot from a saved offset, printing
 * "lsn data" and confirming each commit, up to a row that contains "stop".
 *
 * <p>Arguments: JDBC URL, slot, then steps: "read=OFFSET", "seek=OFFSET", or "from=OFFSET", which
 * passes the offset as the option restart-lsn.
 */
public class Consumer {
  public static void main(String[] args) throws Exception {
    for (int i = 2; i < args.length; i++) {
      String offset = args[i].substring("read=".length());

      System.out.println(args[i]);
      if (args[i].startsWith("seek=")) {
        seek(args[0], args[1], offset);
      } else if (args[i].startsWith("from=")) {
        read(args[0], args[1], "0/0", offset);
      } else {
        read(args[0], args[1], offset, null);
      }
    }
  }

  private static void seek(String url, String slot, String offset) throws Exception {
    try (Connection connection = DriverManager.getConnection(url);
        PreparedStatement seek = connection.prepareStatement("SELECT slotctl.seek_slot(?, ?)")) {
      seek.setString(1, slot);
      seek.setString(2, offset);
      seek.execute();
    }
  }

  private static void read(String url, String slot, String offset, String restartLsn)
      throws Exception {
    Properties properties = new Properties();
    Properties options = new Properties();

    if (restartLsn != null) {
      options.setProperty("restart-lsn", restartLsn);
    }
    properties.setProperty("replication", "database");
    properties.setProperty("preferQueryMode", "simple");
    properties.setProperty("assumeMinServerVersion", "10");
    try (Connection connection = DriverManager.getConnection(url, properties);
        PGReplicationStream stream =
            connection
                .unwrap(PGConnection.class)
                .getReplicationAPI()
                .replicationStream()
                .logical()
                .withSlotName(slot)
                .withSlotOption("include-xids", false)
                .withSlotOption("skip-empty-xacts", true)
                .withSlotOptions(options)
                .withStartPosition(LogSequenceNumber.valueOf(offset))
                .start()) {
      boolean stopping = false;
      String data;

      do {
        ByteBuffer message = stream.read();

        data = StandardCharsets.UTF_8.decode(message).toString();
        System.out.println(stream.getLastReceiveLSN().asString() + " " + data);
        stopping |= data.contains("stop");
        if (data.equals("COMMIT")) {
          stream.setFlushedLSN(stream.getLastReceiveLSN());
          stream.forceUpdateStatus();
        }
      } while (!(stopping && data.equals("COMMIT")));
    }
  }
}
