// Tries the engine flags of the file that -e names, and writes the best as a spec.
import "tuning" as tuning;

tuning::run();
