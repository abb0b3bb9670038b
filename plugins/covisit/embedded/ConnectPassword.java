import org.sparkproject.connect.grpc.Metadata;
import org.sparkproject.connect.grpc.ServerCall;
import org.sparkproject.connect.grpc.ServerCallHandler;
import org.sparkproject.connect.grpc.ServerInterceptor;
import org.sparkproject.connect.grpc.Status;

/** For Spark 3.5, the check of the token that Spark Connect makes itself from 4.0 on. */
public class ConnectPassword implements ServerInterceptor {
    private static final Metadata.Key HEADER = Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
    private static final String SCHEME = "Bearer ";

    public ServerCall.Listener interceptCall(ServerCall call, Metadata headers, ServerCallHandler next) {
        String given = (String) headers.get(HEADER);
        if (given != null && given.startsWith(SCHEME) && HivePassword.isRight(given.substring(SCHEME.length()))) {
            return next.startCall(call, headers);
        }
        call.close(Status.UNAUTHENTICATED.withDescription("Invalid authentication token"), new Metadata());
        return new Ignore();
    }

    static class Ignore extends ServerCall.Listener {}
}
