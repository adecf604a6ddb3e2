// Measures each point of the file that -e names. With -U, only the load varies.
import "experiment" as experiment;

experiment::run(spec().stacks[0].endpointUrl == "");
